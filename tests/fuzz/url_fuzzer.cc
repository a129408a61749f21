// An input is a URL, and after a line's end a file's name below it. Nothing is asked of any server.

#include <cstdint>
#include <cstdlib>

#include "common/location.h"
#include "stoker/error.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  using namespace stoker;
  const std::string text(data, data + size);
  const std::string url = text.substr(0, text.find('\n'));
  const std::string name = text.substr(std::min(url.size() + 1, size));
  if (!is_url(url)) return -1;
  check_url(url);
  const std::string_view origin = origin_of(url);
  if (!url.starts_with(origin) || origin.find('@') != origin.npos) std::abort();
  // A token that is meant for this host must not be sent to another.
  for (const std::string& other : {parent_of(url), location_below(url, "x" + name)}) {
    if (origin_of(other) != origin) std::abort();
  }
  if (!without_query(url).starts_with(origin)) std::abort();
  return 0;
} catch (const stoker::ConfigError&) {
  return 0;
}
