#include "server/program/validation.h"

#include "common/fail.h"
#include "server/ops/checks.h"
#include "server/ops/operations.h"
#include "server/program/source_image.h"
#include "server/storage/source.h"

namespace stoker::program {
namespace {

constexpr int kMaxInputs = 64;
constexpr int kMaxChains = 128;
constexpr int kMaxOperations = 4096;

class Validator {
 public:
  void check(const proto::Program::Input& input) {
    const int mode = input.decoding().mode();
    ops::check_range("the decoding mode", mode, 0, proto::Decoding::Mode_MAX);
    ops::check_range("fixed_operations", input.fixed_operations(), 0,
                     input.chain().operations_size());
    const Shape shape{input.size().width(), input.size().height(), channels_of(input.decoding())};
    if (input.has_size() && (shape.width < 1 || shape.height < 1 || shape.pixels() > kMaxPixels)) {
      fail<ConfigError>("an input's size is {} x {}, but an image has from 1 to {} pixels",
                        shape.height, shape.width, kMaxPixels);
    }
    check(input.chain(), shape, mode == proto::Decoding::MASK);
  }

  std::vector<Output> outputs;

 private:
  void check(const proto::Chain& chain, Shape shape, bool is_mask) {
    if (++chains_ > kMaxChains || (operations_ += chain.operations_size()) > kMaxOperations) {
      fail<ConfigError>("a program is over the limit of {} chains or {} operations", kMaxChains,
                        kMaxOperations);
    }
    for (const auto& operation : chain.operations()) shape = ops::result_shape(operation, shape);
    if (is_mask && shape.channels != 1) throw ConfigError("a mask must keep its one channel");
    if (chain.has_erasure()) {
      if (is_mask || !chain.branches().empty()) {
        throw ConfigError("only an output can have an erasure, and no mask");
      }
      ops::check_box(chain.erasure().box(), shape, 0);
      ops::check_count("an erasure", chain.erasure().values_size(), shape);
      for (const float value : chain.erasure().values()) {
        ops::check_range("an erasure's value", value, -ops::kHuge, ops::kHuge);
      }
    }
    if (chain.branches().empty()) outputs.push_back({shape, is_mask, chain.has_erasure()});
    for (const proto::Chain& branch : chain.branches()) check(branch, shape, is_mask);
  }

  int chains_ = 0;
  int operations_ = 0;
};

}  // namespace

std::vector<Output> validate(const proto::Program& program, Bytes attached) {
  ops::check_range("the number of a program's inputs", program.inputs_size(), 1, kMaxInputs);
  Validator validator;
  for (const proto::Program::Input& input : program.inputs()) {
    storage::from_proto(input.source(), attached);
    validator.check(input);
  }
  return std::move(validator.outputs);
}

}  // namespace stoker::program
