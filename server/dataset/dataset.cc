#include "server/dataset/dataset.h"

#include "proto/dataset.pb.h"

namespace stoker::dataset {

const proto::MaskValues& Dataset::mask_values(std::int64_t /*sample*/) const {
  return proto::MaskValues::default_instance();
}

}  // namespace stoker::dataset
