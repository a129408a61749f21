// A list is refused, or each of its samples has a path and its share of the labels.

#include <algorithm>
#include <cstdlib>

#include "server/dataset/image_list.h"
#include "stoker/error.h"

namespace {

using namespace stoker;
using namespace stoker::dataset;

void read_whole(const proto::Dataset::ImageList& spec, std::span<const std::uint8_t> file) {
  Progress progress;
  const auto read = [&](std::int64_t offset_bytes, std::span<char> out) {
    std::ranges::copy(file.subspan(offset_bytes, out.size()), out.begin());
  };
  TextWindow text(std::ssize(file), read, progress);
  std::shared_ptr<Dataset> files;
  try {
    files = read_image_list(spec, text, storage::kNoVersion, progress);
  } catch (const ConfigError&) {
    return;
  }
  const auto& fields = files->schema().fields;
  for (std::int64_t sample = 0; sample < files->size(); ++sample) {
    const std::size_t label_bytes = fields.empty() ? 0 : fields[0].size_bytes();
    if (files->path(sample) == "listed/" ||
        files->read_record(sample, {}).fields.size() != label_bytes) {
      std::abort();
    }
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  proto::Dataset::ImageList spec;
  // tests/fuzz/seeds.py puts the files that its lists name there.
  spec.set_root("listed");
  read_whole(spec, {data, size});
  spec.add_label("label");
  read_whole(spec, {data, size});
  spec.set_image("{0}");
  spec.set_label(0, "#1");
  spec.set_label_separator(" ");
  spec.set_text("#2");
  read_whole(spec, {data, size});
  return 0;
}
