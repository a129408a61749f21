// A list is refused, or each of its samples has a path and its share of the labels.

#include <cstdlib>

#include "server/dataset/file_list.h"
#include "server/dataset/image_list.h"
#include "stoker/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace stoker;
  using namespace stoker::dataset;
  proto::Dataset::ImageList spec;
  // tests/fuzz/seeds.py puts the files that its lists name there.
  spec.set_root("listed");
  proto::Listing listing;
  try {
    listing = parse_image_list(text_of({data, size}), spec);
  } catch (const ConfigError&) {
    return 0;
  }
  const FileList files("list", listing);
  const auto& fields = files.schema().fields;
  for (std::int64_t sample = 0; sample < files.size(); ++sample) {
    const std::size_t label_bytes = fields.empty() ? 0 : fields[0].size_bytes();
    if (files.path(sample) == "listed/" || files.read_record(sample).fields.size() != label_bytes) {
      std::abort();
    }
  }
  return 0;
}
