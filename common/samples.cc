#include "common/samples.h"

// The client library then needs no xxHash at run time.
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace stoker {

std::uint64_t python_fingerprint(std::int64_t size) { return XXH3_64bits(&size, sizeof size) | 1; }

}  // namespace stoker
