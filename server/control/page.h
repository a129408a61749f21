#pragma once

namespace stoker {

/// page.html, which CMake builds in.
extern const char* const kPage;

}  // namespace stoker
