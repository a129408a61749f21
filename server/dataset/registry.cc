#include "server/dataset/registry.h"

#include <map>

#include "stoker/error.h"

namespace stoker::dataset {
namespace {

std::map<proto::Dataset::KindCase, Factory>& factories() {
  static std::map<proto::Dataset::KindCase, Factory> all;
  return all;
}

}  // namespace

Registration::Registration(proto::Dataset::KindCase kind, Factory factory) {
  factories()[kind] = factory;
}

std::shared_ptr<Dataset> open_dataset(const proto::Dataset& spec, const Opening& how) {
  const auto factory = factories().find(spec.kind_case());
  if (factory == factories().end()) {
    throw ConfigError("the dataset's kind is unknown to this daemon; use your client's stokerd");
  }
  return factory->second(spec, how);
}

}  // namespace stoker::dataset
