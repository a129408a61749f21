#include "server/dataset/tar.h"

#include <archive.h>
#include <archive_entry.h>

#include <unordered_map>

#include "common/fail.h"

namespace stoker::dataset {
namespace {

using namespace std::string_view_literals;

/// Hands libarchive the headers, and lets it skip the contents.
struct Input {
  static constexpr std::size_t kBlockBytes = 8192;

  static la_ssize_t read(archive* /*reader*/, void* self, const void** data) {
    Input& input = *static_cast<Input*>(self);
    try {
      input.block = input.file.read(input.offset_bytes, kBlockBytes);
    } catch (...) {
      input.error = std::current_exception();
      return ARCHIVE_FATAL;
    }
    input.offset_bytes += std::ssize(input.block);
    *data = input.block.data();
    return std::ssize(input.block);
  }
  static la_int64_t skip(archive* /*reader*/, void* self, la_int64_t size_bytes) {
    static_cast<Input*>(self)->offset_bytes += size_bytes;
    return size_bytes;
  }

  const TarFile& file;
  std::int64_t offset_bytes = 0;
  std::string block;
  std::exception_ptr error;
};

void refuse_compressed(const TarFile& file) {
  const std::string start = file.read(0, 8);
  for (const auto magic : {"\x1f\x8b"sv, "BZh91AY"sv, "\xfd\x37zXZ"sv, "\x28\xb5\x2f\xfd"sv}) {
    if (start.starts_with(magic)) {
      throw SampleError(
          "it is compressed, so its samples cannot be read in a shuffled order; unpack it to a "
          "plain .tar");
    }
  }
}

}  // namespace

std::vector<TarMember> list_tar(const TarFile& file) {
  if (file.size_bytes == 0) throw SampleError("the file is empty");
  refuse_compressed(file);
  Input input{file};
  const std::unique_ptr<archive, int (*)(archive*)> reader(archive_read_new(), archive_read_free);
  const auto check = [&](int result) {
    if (input.error) std::rethrow_exception(input.error);
    if (result >= ARCHIVE_WARN && result != ARCHIVE_RETRY) return result;
    const char* cause = archive_error_string(reader.get());
    fail<SampleError>("it is not a whole tar file: {}", cause != nullptr ? cause : "damaged");
  };
  archive_read_support_format_tar(reader.get());
  check(archive_read_open2(reader.get(), &input, nullptr, Input::read, Input::skip, nullptr));

  std::vector<TarMember> members;
  std::unordered_map<std::string, std::size_t> by_name;
  std::int64_t end_bytes = 0;
  archive_entry* entry = nullptr;
  while (check(archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF) {
    const char* name = archive_entry_pathname(entry);
    if (name == nullptr) throw SampleError("a member has no name");
    TarMember member{name, archive_filter_bytes(reader.get(), 0), archive_entry_size(entry)};
    if (archive_entry_sparse_count(entry) > 0 || archive_entry_filetype(entry) == AE_IFLNK) {
      fail<SampleError>("{} is sparse or a symbolic link; pack it with tar -h, without -S", name);
    }
    if (member.size_bytes < 0 || member.size_bytes > file.size_bytes - member.offset_bytes) {
      fail<SampleError>("it is truncated within {}", name);
    }
    end_bytes = member.offset_bytes + member.size_bytes;
    if (const char* target = archive_entry_hardlink(entry)) {
      const auto original = by_name.find(target);
      if (original == by_name.end()) fail<SampleError>("{} links to a missing member", name);
      member = members[original->second];
      member.name = name;
    } else if (archive_entry_filetype(entry) != AE_IFREG) {
      continue;
    } else if (file.on_member) {
      file.on_member(member);
    }
    by_name[member.name] = members.size();
    members.push_back(std::move(member));
  }
  // A writer that was killed stops between two members, and leaves out the closing blocks.
  constexpr std::int64_t kRecordBytes = 512;
  if (file.size_bytes - end_bytes < kRecordBytes) {
    throw SampleError("it is truncated: the end of the archive is missing");
  }
  return members;
}

}  // namespace stoker::dataset
