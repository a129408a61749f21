#include "server/dataset/npy.h"

#include <algorithm>
#include <boost/spirit/home/x3.hpp>
#include <cstring>
#include <optional>

#include "common/fail.h"
#include "server/dataset/digest.h"

namespace stoker::dataset {
namespace {

namespace x3 = boost::spirit::x3;

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::uint32_t kMaxHeaderBytes = 65536;

void read_type(const std::string& descr, StoredArray& array) {
  constexpr std::pair<std::string_view, DType> kTypes[] = {
      {"b1", DType::kBool},      {"i1", DType::kInt8},       {"i2", DType::kInt16},
      {"i4", DType::kInt32},     {"i8", DType::kInt64},      {"u1", DType::kUint8},
      {"u2", DType::kUint16},    {"u4", DType::kUint32},     {"u8", DType::kUint64},
      {"f2", DType::kFloat16},   {"f4", DType::kFloat32},    {"f8", DType::kFloat64},
      {"c8", DType::kComplex64}, {"c16", DType::kComplex128}};
  const std::string code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  const auto* type = std::ranges::find(kTypes, code, [](const auto& known) { return known.first; });
  if (type == std::end(kTypes)) {
    fail<SampleError>("its dtype '{}' is not one of plain numbers", descr);
  }
  array.dtype = type->second;
  array.is_big_endian = descr.starts_with('>');
}

/// The header is a Python literal.
void read_dictionary(const std::string& header, StoredArray& array) {
  std::optional<std::string> descr;
  std::optional<bool> is_fortran_order;
  bool has_shape = false;
  const auto keep_descr = [&](auto& context) {
    descr.emplace(x3::_attr(context).begin(), x3::_attr(context).end());
  };
  const auto keep_order = [&](auto& context) { is_fortran_order = x3::_attr(context); };
  const auto begin_shape = [&](auto& /*context*/) { has_shape = true; };
  const auto keep_extent = [&](auto& context) { array.shape.push_back(x3::_attr(context)); };
  const auto refuse_fields = [](auto& /*context*/) {
    throw SampleError("its dtype is structured; save each field as an array of its own");
  };
  const auto quote = x3::lit('\'') | '"';
  const auto key = [&](const char* name) { return quote >> x3::lit(name) >> quote >> ':'; };
  const auto truth =
      ("True" >> x3::attr(true))[keep_order] | ("False" >> x3::attr(false))[keep_order];
  const auto entry =
      (key("descr") >> (x3::lit('[')[refuse_fields] |
                        (quote >> x3::raw[*(x3::char_ - quote)][keep_descr] >> quote))) |
      (key("fortran_order") >> truth) |
      (key("shape") >> x3::lit('(')[begin_shape] >>
       *(x3::int64[keep_extent] >> -x3::lit('L') >> -x3::lit(',')) >> ')');
  const auto blank = x3::lit(' ') | '\n';
  if (!x3::phrase_parse(header.begin(), header.end(), '{' >> *(entry >> -x3::lit(',')) >> '}',
                        blank) ||
      !descr || !is_fortran_order || !has_shape) {
    throw SampleError("its header is damaged");
  }
  read_type(*descr, array);
  array.is_fortran_order = *is_fortran_order;
}

}  // namespace

void StoredArray::fix_byte_order(std::uint8_t* elements, std::size_t size_bytes) const {
  if (!is_big_endian) return;
  const bool is_pair = dtype == DType::kComplex64 || dtype == DType::kComplex128;
  const std::size_t step = element_bytes(dtype) / (is_pair ? 2 : 1);
  for (std::size_t at = 0; at < size_bytes; at += step) {
    std::reverse(elements + at, elements + at + step);
  }
}

std::uint64_t digest_of_ends(const storage::LargeFile& file) {
  constexpr std::int64_t kEndBytes = 65536;
  return digest_of(file.size_bytes(), file.read(0, kEndBytes),
                   file.read(std::max<std::int64_t>(file.size_bytes() - kEndBytes, 0), kEndBytes));
}

bool is_npy(const storage::LargeFile& file) { return file.read(0, kMagic.size()) == kMagic; }

StoredArray read_npy_header(const storage::LargeFile& file) {
  const std::string start = file.read(0, 12);
  if (start.starts_with("PK")) throw SampleError("it is an .npz archive; unzip it to .npy files");
  if (!start.starts_with(kMagic) || start.size() < 12) throw SampleError("it is not an .npy file");
  const int version = static_cast<std::uint8_t>(start[6]);
  if (version < 1 || version > 3) fail<SampleError>("its .npy version is {}, not 1 to 3", version);
  const int length_bytes = version == 1 ? 2 : 4;
  std::uint32_t header_bytes = 0;
  std::memcpy(&header_bytes, &start[8], length_bytes);
  if (header_bytes > kMaxHeaderBytes) throw SampleError("its header is too long for a plain array");

  StoredArray array{.offset_bytes = 8 + length_bytes + std::int64_t{header_bytes}};
  read_dictionary(file.read(8 + length_bytes, header_bytes), array);
  auto size_bytes = static_cast<std::int64_t>(element_bytes(array.dtype));
  for (const std::int64_t extent : array.shape) {
    if (extent < 0 || __builtin_mul_overflow(size_bytes, extent, &size_bytes)) {
      throw SampleError("its shape is damaged");
    }
  }
  if (size_bytes == 0 || array.shape.empty()) throw SampleError("it is empty or a single number");
  const std::int64_t stored_bytes = file.size_bytes() - array.offset_bytes;
  if (stored_bytes != size_bytes) {
    fail<SampleError>("it {}: its shape takes {} bytes, and it has {}",
                      stored_bytes < size_bytes ? "is truncated" : "holds more than one array",
                      size_bytes, stored_bytes);
  }
  return array;
}

}  // namespace stoker::dataset
