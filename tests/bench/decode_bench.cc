// Where one core's time goes for a training sample, over the files in STOKER_TEST_DATA/photos.

#include <benchmark/benchmark.h>
#include <google/protobuf/text_format.h>

#include <filesystem>

#include "common/environment.h"
#include "proto/pipeline.pb.h"
#include "server/codec/formats.h"
#include "server/codec/jpeg/reader.h"
#include "server/ops/finish.h"
#include "server/ops/operations.h"
#include "server/ops/renderer.h"
#include "server/storage/source.h"
#include "server/transform/transform.h"

namespace stoker {
namespace {

using namespace codec;
using namespace ops;

struct Photo {
  storage::FileContent file;
  std::vector<jpeg::Mark> index;
  Buffer packed_memory;
  Bytes packed;
  Buffer pixel_memory;
  ImageView pixels;
  Shape shape;
};

jpeg::Reader& own_reader() {
  static jpeg::Reader reader;
  return reader;
}

jpeg::Packer& own_packer() {
  static jpeg::Packer packer;
  return packer;
}

const std::vector<Photo>& photos() {
  static const std::vector<Photo> all = [] {
    std::vector<Photo> found;
    const std::string root = env_text("STOKER_TEST_DATA").value_or(".") + "/photos";
    for (const std::filesystem::path& path : std::filesystem::recursive_directory_iterator(root)) {
      if (path.extension() != ".jpg" && path.extension() != ".JPEG") continue;
      Photo& photo = found.emplace_back(Photo{storage::Source{path}.read()});
      own_reader().open(photo.file.bytes(), 3);
      photo.index = thin_out(own_reader().index(), photo.file.size_bytes);
      own_reader().pack(own_packer());
      const Bytes packed = own_packer().finish(1);
      std::ranges::copy(packed, photo.packed_memory.resize(packed.size()));
      photo.packed = {photo.packed_memory.data(), packed.size()};
      photo.pixels = copy_whole(own_reader(), photo.pixel_memory);
      photo.shape = photo.pixels.shape;
    }
    return found;
  }();
  return all;
}

Geometry random_crop(const Shape& shape, std::uint64_t draw) {
  static const proto::Steps steps = [] {
    proto::Steps made;
    auto& crop = *made.add_transforms()->mutable_random_resized_crop();
    crop.mutable_size()->set_height(224);
    crop.mutable_size()->set_width(224);
    crop.set_min_scale(0.08);
    crop.set_max_scale(1);
    crop.set_min_ratio(0.75);
    crop.set_max_ratio(4.0 / 3);
    return made;
  }();
  Random random(0, 0, 0, draw);
  proto::Chain chain;
  transform::ChainBuilder builder(chain, shape, random, 0);
  transform::Images images{shape};
  transform::Sequence(steps.transforms(), images).plan(builder);
  // Neither operation looks at a pixel.
  static Canvas canvas;
  canvas.geometry() = Geometry(shape);
  for (const proto::Operation& operation : chain.operations()) apply(operation, canvas);
  return canvas.geometry();
}

void read_window(ImageReader& reader, const Box& window) {
  reader.select(window);
  for (int left = window.y.size; left > 0; left -= 64) reader.next_rows(std::min(left, 64));
}

Box crop_of(const Geometry& geometry) {
  if (geometry.steps().empty()) return {geometry.x().span, geometry.y().span};
  return {geometry.steps()[0].x.source.span, geometry.steps()[0].y.source.span};
}

template <class Work>
void add(const char* name, Work work) {
  const auto run = [work](benchmark::State& state) {
    std::size_t draw = 0;
    const std::vector<Photo>& all = photos();
    while (state.KeepRunningBatch(std::ssize(all))) {
      for (const Photo& photo : all) work(photo, random_crop(photo.shape, draw++));
    }
  };
  benchmark::RegisterBenchmark(name, run)->Unit(benchmark::kMicrosecond);
}

/// Each is timed on 224 x 224 pixels, with the copy that the first one times alone.
constexpr const char* kOperations[] = {
    "crop { width: 224 height: 224 }",
    "flip: HORIZONTAL",
    "brightness: 1.2",
    "contrast: 1.2",
    "saturation: 1.2",
    "hue: 0.1",
    "sharpness: 1.5",
    "equalize {}",
    "blur { kernel { width: 23 height: 23 } sigma: 1 }",
    "box_blur { is_gaussian: true radius_x: 1 radius_y: 1 }",
    "warp { interpolation: NEAREST matrix: [0.9, 0.4, 0, -0.4, 0.9, 50] size { width: 224 height: "
    "224 } }",
    "warp { interpolation: BILINEAR matrix: [0.9, 0.4, 0, -0.4, 0.9, 50] size { width: 224 height: "
    "224 } }",
    "warp { interpolation: BICUBIC matrix: [0.9, 0.4, 0, -0.4, 0.9, 50] size { width: 224 height: "
    "224 } }",
    "warp { interpolation: BICUBIC matrix: [1, 0.3, 0, 0, 1, 0] size { width: 224 height: 224 } }",
};

void add_all() {
  static Buffer scratch;
  static Buffer out;
  static Renderer renderer;
  static Buffer rendered;
  add("libjpeg/whole", [](const Photo& photo, const Geometry&) {
    read_window(*open_jpeg(photo.file.bytes(), 3, scratch), photo.shape.whole());
  });
  add("libjpeg/crop", [](const Photo& photo, const Geometry& crop) {
    read_window(*open_jpeg(photo.file.bytes(), 3, scratch), crop_of(crop));
  });
  add("own/headers", [](const Photo& photo, const Geometry&) {
    own_reader().open(photo.file.bytes(), 3, photo.index);
  });
  add("own/headers_and_index",
      [](const Photo& photo, const Geometry&) { own_reader().open(photo.file.bytes(), 3); });
  add("own/whole_with_index", [](const Photo& photo, const Geometry&) {
    own_reader().open(photo.file.bytes(), 3, photo.index);
    read_window(own_reader(), photo.shape.whole());
  });
  add("own/crop_with_index", [](const Photo& photo, const Geometry& crop) {
    own_reader().open(photo.file.bytes(), 3, photo.index);
    read_window(own_reader(), crop_of(crop));
  });
  add("own/pack_with_index", [](const Photo& photo, const Geometry&) {
    own_reader().open(photo.file.bytes(), 3, photo.index);
    own_reader().pack(own_packer());
  });
  add("own/crop_of_packed", [](const Photo& photo, const Geometry& crop) {
    own_reader().open_packed(photo.packed, 3);
    read_window(own_reader(), crop_of(crop));
  });
  add("resize", [](const Photo& photo, const Geometry& crop) {
    MemoryReader reader(photo.pixels);
    renderer.render(crop, reader, rendered);
  });
  add("finish", [](const Photo& photo, const Geometry&) {
    const Shape shape{224, 224, 3};
    if (photo.shape.pixels() < shape.pixels()) return;
    finish_image({photo.pixels.data, 224, photo.pixels.plane_bytes, shape},
                 {DType::kFloat32, false, true}, scratch,
                 out.resize(sizeof(float) * shape.size_bytes()));
  });
  for (const char* text : kOperations) {
    proto::Operation operation;
    google::protobuf::TextFormat::ParseFromString(text, &operation);
    add(std::string(text).substr(0, 60).c_str(), [operation](const Photo&, const Geometry&) {
      static Canvas canvas;
      MemoryReader reader(photos().front().pixels.crop({{0, 224}, {0, 224}}));
      canvas.begin(reader);
      apply(operation, canvas);
      canvas.pixels();
    });
  }
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  double file_bytes = 0;
  double packed_bytes = 0;
  for (const stoker::Photo& photo : stoker::photos()) {
    file_bytes += static_cast<double>(photo.file.size_bytes);
    packed_bytes += static_cast<double>(photo.packed.size());
  }
  benchmark::AddCustomContext("packed over file", std::to_string(packed_bytes / file_bytes));
  stoker::add_all();
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
