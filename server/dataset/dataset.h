#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "server/codec/image.h"

namespace stoker {

namespace proto {
class Description;
}

/// A fixed list of labelled samples. Immutable, so any thread may use it.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual std::int64_t size() const = 0;
  /// Stays the same when the dataset moves, and changes when sample numbers change their meaning.
  /// Never 0.
  virtual std::uint64_t fingerprint() const = 0;
  virtual std::string name() const = 0;
  virtual std::int64_t label(std::int64_t sample) const = 0;
  /// The sample's file, or for one held in memory, how to name it to the user.
  virtual std::string path(std::int64_t sample) const = 0;
  /// The pixels, if the dataset holds its samples in memory.
  virtual std::optional<ImageView> pixels(std::int64_t /*sample*/) const { return std::nullopt; }
  /// Fills in the listing and the warnings.
  virtual void describe(bool with_samples, proto::Description& description) const = 0;
  /// Whether the file system confirms at a glance that opening it again would give the same.
  virtual bool is_current() const { return false; }
};

}  // namespace stoker
