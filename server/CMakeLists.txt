find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF REQUIRED)
find_package(ZLIB REQUIRED)
find_package(LibArchive REQUIRED)
find_package(spdlog REQUIRED)
set(STOKER_SPDLOG spdlog::spdlog CACHE STRING "Or spdlog::spdlog_header_only, which a wheel needs")
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET GLOBAL libhwy>=1.0.3)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2.5)
pkg_check_modules(codecs REQUIRED IMPORTED_TARGET libexif libwebp libwebpdemux libzstd)

file(READ control/page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS control/page.html)
file(CONFIGURE OUTPUT page.cc @ONLY CONTENT [[
#include "server/control/page.h"
const char* const stoker::kPage = R"page(@page@)page";
]])

add_library(stoker_server STATIC
  ${CMAKE_CURRENT_BINARY_DIR}/page.cc
  augment/augmenter.cc
  augment/blur.cc
  augment/canvas.cc
  augment/filter.cc
  augment/finish.cc
  augment/framing.cc
  augment/geometry.cc
  augment/histogram.cc
  augment/mixing.cc
  augment/motion.cc
  augment/padding.cc
  augment/policy.cc
  augment/renderer.cc
  augment/resample.cc
  augment/tone.cc
  augment/touch_up.cc
  augment/validation.cc
  augment/warp.cc
  cache/cache.cc
  cache/kept_pixels.cc
  cache/memory_watch.cc
  cache/sample_source.cc
  cache/shelf.cc
  cluster/borrower.cc
  cluster/cluster.cc
  cluster/drain.cc
  cluster/launch.cc
  cluster/link_thread.cc
  cluster/meetings.cc
  cluster/mpi_module.cc
  cluster/patience.cc
  codec/bmp_reader.cc
  codec/buffer.cc
  codec/decode.cc
  codec/jpeg/automaton.cc
  codec/jpeg/frame.cc
  codec/jpeg/idct.cc
  codec/jpeg/lanes.cc
  codec/jpeg/planes.cc
  codec/jpeg/reader.cc
  codec/jpeg/rows.cc
  codec/jpeg/seek_index.cc
  codec/libjpeg_reader.cc
  codec/orientation.cc
  codec/png_reader.cc
  codec/pnm_reader.cc
  codec/tiff_reader.cc
  codec/webp_reader.cc
  control/control_port.cc
  control/http_server.cc
  control/metrics.cc
  control/stats_csv.cc
  control/verdict.cc
  dataset/arrays.cc
  dataset/column.cc
  dataset/file.cc
  dataset/file_list.cc
  dataset/folder_scan.cc
  dataset/given.cc
  dataset/idx.cc
  dataset/image_folder.cc
  dataset/image_list.cc
  dataset/labels.cc
  dataset/large_file.cc
  dataset/list_rows.cc
  dataset/npy.cc
  dataset/saved_listing.cc
  dataset/segmentation_folder.cc
  dataset/shard_scan.cc
  dataset/snapshot.cc
  dataset/tar.cc
  dataset/tokens.cc
  dataset/web_dataset.cc
  service/catalog.cc
  service/daemon.cc
  service/errands.cc
  service/lender.cc
  service/machine.cc
  service/opener.cc
  service/reporter.cc
  service/session.cc
  stream/batch_job.cc
  stream/batch_plan.cc
  stream/batch_writer.cc
  stream/gauges.cc
  stream/keeping.cc
  stream/node_gauges.cc
  stream/planner.cc
  stream/read_ahead.cc
  stream/rendered.cc
  stream/replica_group.cc
  stream/ring.cc
  stream/sample_pipeline.cc
  stream/stream.cc
  stream/worker_pool.cc
  system/crash_note.cc
  system/event_loop.cc
  system/ledger.cc
  system/memory_claim.cc
  system/numa.cc
  system/resources.cc
  system/storage_timer.cc
  system/threads.cc)
compile_in_batches(stoker_server)
# Highway compiles these once for each kind of CPU, by including them again.
set_source_files_properties(augment/finish.cc augment/resample.cc cache/kept_pixels.cc
  codec/jpeg/idct.cc codec/jpeg/lanes.cc codec/jpeg/rows.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# These leave their vectors to the compiler.
set_source_files_properties(augment/blur.cc augment/histogram.cc augment/tone.cc augment/touch_up.cc
  augment/warp.cc dataset/tokens.cc stream/batch_writer.cc
  PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3;-fno-trapping-math>")
# The kernels need vectors of a fixed size, of 128 bits or more.
target_compile_definitions(stoker_server PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSE4)"
  HWY_BROKEN_EMU128=0)
target_link_libraries(stoker_server PUBLIC
  stoker_common Boost::headers JPEG::JPEG LibArchive::LibArchive PNG::PNG TIFF::TIFF ZLIB::ZLIB
  ${STOKER_SPDLOG} PkgConfig::codecs PkgConfig::hwloc PkgConfig::hwy PkgConfig::xxhash
  ${CMAKE_DL_LIBS})

add_executable(stokerd main.cc)
target_compile_definitions(stokerd PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stokerd PRIVATE stoker_server CLI11::CLI11)
install(TARGETS stokerd DESTINATION bin)

if(WITH_MPI)
  add_library(stoker_mpi MODULE cluster/mpi_link.cc)
  target_include_directories(stoker_mpi PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(stoker_mpi PRIVATE MPI::MPI_CXX)
  target_link_options(stoker_mpi PRIVATE LINKER:--as-needed)
  install(TARGETS stoker_mpi DESTINATION lib)
endif()
