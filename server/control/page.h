#pragma once

namespace stoker::control {

/// page.html, which CMake builds in.
extern const char* const kPage;

}  // namespace stoker::control
