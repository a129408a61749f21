#pragma once

#include <memory>

#include "server/cache/source_cache.h"

namespace stoker::program {

/// Reads a JPEG with Stoker's own decoder and the cache's seek index. libjpeg-turbo takes over,
/// even in the midst of the image, if the file turns out to be unusual. A thread can use one at a
/// time. The arguments must outlast it.
std::unique_ptr<ImageReader> open_jpeg(const cache::Loaded& file, int channels,
                                       const cache::SourceCache& cache, Buffer& scratch);

}  // namespace stoker::program
