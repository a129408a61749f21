#include <algorithm>
#include <optional>

#include "server/dataset/concat_index.h"
#include "server/dataset/digest.h"
#include "server/dataset/large_files.h"
#include "server/dataset/npy.h"
#include "server/dataset/opening.h"
#include "server/dataset/parallel_for.h"
#include "server/dataset/registry.h"

namespace stoker::dataset {
namespace {

constexpr int kMaxSeqLen = 1 << 24;

using Widen = void (*)(const std::uint8_t* stored, std::size_t count, char* out);

template <class Token>
void widen(const std::uint8_t* stored, std::size_t count, char* out) {
  std::copy_n(reinterpret_cast<const Token*>(stored), count, reinterpret_cast<std::int64_t*>(out));
}

Widen widener_for(DType dtype) {
  switch (dtype) {
    case DType::kUint8:
      return widen<std::uint8_t>;
    case DType::kInt8:
      return widen<std::int8_t>;
    case DType::kUint16:
      return widen<std::uint16_t>;
    case DType::kInt16:
      return widen<std::int16_t>;
    case DType::kUint32:
      return widen<std::uint32_t>;
    case DType::kInt32:
      return widen<std::int32_t>;
    case DType::kUint64:
    case DType::kInt64:
      return widen<std::int64_t>;
    default:
      fail<SampleError>("tokens are whole numbers, not {}", dtype_name(dtype));
  }
}

/// llm.c's files begin with 256 words: a magic number, a version, and the number of tokens.
StoredArray layout_of_bin(const storage::LargeFile& file, std::optional<DType> given) {
  constexpr std::int64_t kHeaderBytes = 1024;
  std::array<std::int32_t, 3> header{};
  if (file.size_bytes() >= kHeaderBytes) file.read(0, sizeof header, header.data());
  if (header[0] == 20240520 || header[0] == 20240801) {
    const DType dtype = header[0] == 20240520 ? DType::kUint16 : DType::kUint32;
    if (std::cmp_not_equal(file.size_bytes() - kHeaderBytes, header[2] * element_bytes(dtype))) {
      fail<SampleError>("its size does not fit the {} tokens that its header names", header[2]);
    }
    return {.dtype = dtype, .shape = {header[2]}, .offset_bytes = kHeaderBytes};
  }
  if (!given) throw SampleError("it does not say how wide its tokens are; pass dtype");
  const auto token_bytes = static_cast<std::int64_t>(element_bytes(*given));
  if (file.size_bytes() % token_bytes != 0) {
    fail<SampleError>("its {} bytes are no whole number of {} tokens", file.size_bytes(),
                      dtype_name(*given));
  }
  return {.dtype = *given, .shape = {file.size_bytes() / token_bytes}};
}

struct TokenFile {
  TokenFile(const storage::LargeFile& file, std::optional<DType> given)
      : array(is_npy(file) ? read_npy_header(file) : layout_of_bin(file, given)),
        widen(widener_for(array.dtype)),
        digest(digest_of_ends(file)) {
    if (array.shape.size() != 1) {
      fail<SampleError>("it has {} axes, not one; read its rows with Arrays", array.shape.size());
    }
    if (given && given != array.dtype) {
      fail<SampleError>("it holds {}, but dtype is {}", dtype_name(array.dtype),
                        dtype_name(*given));
    }
  }

  StoredArray array;
  Widen widen;
  std::uint64_t digest;
};

/// Window i of a file is its tokens from i * seq_len on, as "input", and one further, as "target".
class Tokens final : public Dataset {
 public:
  explicit Tokens(const proto::Dataset::Tokens& spec)
      : seq_len_(spec.seq_len()),
        files_({spec.files().begin(), spec.files().end()}),
        layouts_(files_.size()),
        fingerprint_(seq_len_) {
    if (seq_len_ < 1 || seq_len_ > kMaxSeqLen) {
      fail<ConfigError>("seq_len is {}, but must be from 1 to {}", seq_len_, kMaxSeqLen);
    }
    if (files_.size() == 0 || !proto::DType_IsValid(spec.dtype())) {
      throw ConfigError("Tokens needs at least one file, and a known dtype");
    }
    const auto dtype =
        spec.has_dtype() ? std::optional(static_cast<DType>(spec.dtype())) : std::nullopt;
    parallel_for(files_.size(), files_.threads(), [&](std::size_t i) {
      const storage::LargeFile& file = *files_[i];
      layouts_[i] = opening(file.path(), [&] { return std::make_unique<TokenFile>(file, dtype); });
    });
    for (const auto& file : layouts_) {
      index_.add(std::max<std::int64_t>(file->array.shape[0] - 1, 0) / seq_len_);
      fingerprint_ = digest_of(fingerprint_ ^ file->digest, file->array.shape) | 1;
    }
    if (size() == 0) {
      fail<ConfigError>("{} is empty: no file has the {} tokens of a window", name(), seq_len_ + 1);
    }
    schema_ = {
        .fields = {{"input", DType::kInt64, {seq_len_}}, {"target", DType::kInt64, {seq_len_}}},
        .pins_files = true,
        .is_remote = files_.is_remote(),
        .record_ranges = 1};
  }

  std::int64_t size() const override { return index_.size(); }
  std::uint64_t fingerprint() const override { return fingerprint_; }
  std::string name() const override { return files_[0]->path(); }
  std::string path(std::int64_t sample) const override {
    const auto [file, window] = index_.place_of(sample);
    return fmt::format("window {} of {}", window, files_[file]->path());
  }

  storage::Source record_range(std::int64_t sample, int range) const override {
    if (range > 0) return {};
    const auto [index, window] = index_.place_of(sample);
    return storage::Source::slice_of(files_[index], range_of(*layouts_[index], window));
  }

  Record read_record(std::int64_t sample, LoadedRanges loaded) const override {
    const auto [index, window] = index_.place_of(sample);
    const TokenFile& tokens = *layouts_[index];
    const std::size_t token_bytes = element_bytes(tokens.array.dtype);
    const auto [offset_bytes, stored_bytes] = range_of(tokens, window);
    thread_local Buffer scratch;
    std::uint8_t* stored = scratch.resize(stored_bytes);
    if (const std::uint8_t* given = loaded_range(loaded, 0)) {
      std::copy_n(given, stored_bytes, stored);
    } else {
      files_[index]->read(offset_bytes, stored_bytes, stored);
    }
    tokens.array.fix_byte_order(stored, stored_bytes);

    Record record{.fields = std::string(2 * seq_len_ * sizeof(std::int64_t), '\0')};
    tokens.widen(stored, seq_len_, record.fields.data());
    tokens.widen(stored + token_bytes, seq_len_, &record.fields[record.fields.size() / 2]);
    return record;
  }

  bool is_current() const override { return files_.is_current(); }

 private:
  storage::Range range_of(const TokenFile& tokens, std::int64_t window) const {
    const auto token_bytes = static_cast<std::int64_t>(element_bytes(tokens.array.dtype));
    return {tokens.array.offset_bytes + window * seq_len_ * token_bytes,
            static_cast<std::size_t>((seq_len_ + 1) * token_bytes)};
  }

  std::int64_t seq_len_;
  LargeFiles files_;
  std::vector<std::unique_ptr<TokenFile>> layouts_;
  ConcatIndex index_;
  std::uint64_t fingerprint_;
};

std::shared_ptr<Dataset> open_tokens(const proto::Dataset& spec, const Opening& /*how*/) {
  return std::make_shared<Tokens>(spec.tokens());
}

const Registration kTokens(proto::Dataset::kTokens, open_tokens);

}  // namespace

}  // namespace stoker::dataset
