// Where one core's time goes for a training sample, over the files in STOKER_TEST_DATA/photos.

#include <benchmark/benchmark.h>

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
  Buffer pixels;
  Shape shape;
};

jpeg::Reader& own_reader() {
  static jpeg::Reader reader;
  return reader;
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
      photo.shape = own_reader().shape();
      own_reader().select(photo.shape.whole());
      std::memcpy(photo.pixels.resize(photo.shape.size_bytes()),
                  own_reader().next_rows(photo.shape.height).data, photo.shape.size_bytes());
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
  for (int left = window.y.size; left > 0; left -= 16) reader.next_rows(std::min(left, 16));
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
  add("resize", [](const Photo& photo, const Geometry& crop) {
    MemoryReader reader(packed_view(photo.pixels.data(), photo.shape));
    renderer.render(crop, reader, rendered);
  });
  add("finish", [](const Photo& photo, const Geometry&) {
    const Shape shape{224, 224, 3};
    if (photo.shape.pixels() < shape.pixels()) return;
    finish_image(packed_view(photo.pixels.data(), shape), {DType::kFloat32, false, true}, scratch,
                 out.resize(3 * shape.size_bytes()));
  });
}

}  // namespace
}  // namespace stoker

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  stoker::add_all();
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
