#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stoker/dtype.h"
#include "stoker/transforms.h"

namespace stoker {

using Seconds = std::chrono::duration<double>;

/// kNode shuffles within the share of each node's trainers, and implies `distributed`.
enum class Shuffle : std::uint8_t { kNone, kGlobal, kNode };
enum class OnError : std::uint8_t { kRaise, kSkip };
enum class Cache : std::uint8_t { kAuto, kEncoded, kIndex, kNone, kPacked };

/// The arguments of Python's DataLoader, which docs/interface.md describes.
struct LoaderOptions {
  int batch_size = 1;
  Shuffle shuffle = Shuffle::kNone;
  bool drop_last = false;
  std::optional<std::uint64_t> seed = std::nullopt;

  bool distributed = false;
  std::optional<int> rank = std::nullopt;
  std::optional<int> world_size = std::nullopt;
  int replicas = 1;

  /// "cpu", "cuda" or "cuda:N".
  std::string device = "cpu";
  std::optional<DType> dtype = std::nullopt;
  bool channels_last = false;
  bool pin_memory = false;

  OnError on_error = OnError::kRaise;
  std::optional<std::int64_t> max_errors = std::nullopt;
  Cache cache = Cache::kAuto;
  std::optional<int> threads = std::nullopt;
  int prefetch_factor = 2;
  std::optional<std::string> service = std::nullopt;
  std::optional<Seconds> timeout = std::nullopt;

  /// One for each sample. An epoch then draws by them, with replacement.
  std::vector<double> weights = {};
  /// Each batch gets one of these.
  std::vector<transforms::Mixer> batch_transform = {};
};

}  // namespace stoker
