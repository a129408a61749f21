set(STOKER_SPDLOG spdlog::spdlog CACHE STRING "Or spdlog::spdlog_header_only, which a wheel needs")
embed_text(page.cc stoker::control::kPage ${CMAKE_CURRENT_SOURCE_DIR}/control/page.html)

# A stage is a folder, the target stoker_<stage> and the namespace stoker::<stage>. It sees only its
# own headers and those of the stages that it links, so a dependency that runs upwards does not
# compile. All the folder's sources are built.
function(add_stage stage)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${stage}/*.cc)
  # Unlike an archive's, these objects are linked even if only a Registration refers to them.
  add_library(stoker_${stage} OBJECT ${sources})
  target_link_libraries(stoker_${stage} PUBLIC ${ARGN} INTERFACE $<TARGET_OBJECTS:stoker_${stage}>)
  share_headers(stoker_${stage} server/${stage})
  compile_in_batches(stoker_${stage})
endfunction()

add_stage(system stoker_common ${STOKER_SPDLOG} PkgConfig::hwloc PkgConfig::xxhash)
add_stage(image stoker_system PkgConfig::hwy)
add_stage(storage stoker_image)
add_stage(remote stoker_storage CURL::libcurl OpenSSL::Crypto)
add_stage(codec stoker_image GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF PkgConfig::avif
  PkgConfig::deflate PkgConfig::exif PkgConfig::webp)
add_stage(ops stoker_image)
add_stage(cache stoker_storage stoker_codec)
add_stage(program stoker_cache stoker_ops)
add_stage(transform stoker_program)
add_stage(dataset stoker_storage LibArchive::LibArchive ZLIB::ZLIB PkgConfig::zstd)
add_stage(cluster stoker_cache)
add_stage(stream stoker_transform stoker_dataset stoker_cluster)
add_stage(control stoker_system)
add_stage(service stoker_stream stoker_control stoker_remote)
# For programs. Linking a stage directly would give them its objects twice.
add_library(stoker_server INTERFACE)
target_link_libraries(stoker_server INTERFACE stoker_service)

target_sources(stoker_control PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page.cc)
# Highway compiles these once for each kind of CPU, by including them again.
set(vector_sources image/color.cc codec/jpeg/idct.cc codec/jpeg/lanes.cc codec/jpeg/rows.cc
  codec/jpeg/packed_tile.cc codec/png_filters.cc
  ops/blur.cc ops/box_blur.cc ops/finish.cc ops/hue.cc ops/level_tables.cc ops/padding.cc
  ops/place.cc ops/resample.cc ops/tone.cc)
set_source_files_properties(${vector_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# These leave their vectors to the compiler.
set_source_files_properties(codec/jpeg/automaton.cc ops/erase_mix.cc ops/filter.cc ops/histogram.cc ops/warp.cc
  codec/avif_colors.cc dataset/tokens.cc program/mask.cc
  PROPERTIES COMPILE_OPTIONS "$<$<CONFIG:Release>:-O3;-fno-trapping-math>")
# The kernels need vectors of a fixed size, of 128 bits or more.
target_compile_definitions(stoker_image PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSE4)"
  HWY_BROKEN_EMU128=0)

add_executable(stokerd main.cc)
target_compile_definitions(stokerd PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stokerd PRIVATE stoker_server CLI11::CLI11)
install(TARGETS stokerd DESTINATION bin)

# Builds all the MPI modules that are asked for.
add_custom_target(stoker_mpi_modules)
function(add_mpi_module target)
  add_library(${target} MODULE ${PROJECT_SOURCE_DIR}/common/mpi_calls.c)
  add_dependencies(stoker_mpi_modules ${target})
  install(TARGETS ${target} DESTINATION lib)
  install(TARGETS ${target} DESTINATION stoker/lib COMPONENT python EXCLUDE_FROM_ALL)
endfunction()

if(WITH_MPI)
  add_mpi_module(stoker_mpi)
  target_link_libraries(stoker_mpi PRIVATE MPI::MPI_C)
  target_link_options(stoker_mpi PRIVATE LINKER:--as-needed)
endif()
# These link no library. The daemon loads one of that ABI before them.
foreach(abi OPENMPI MPICH)
  if(STOKER_${abi}_HEADERS)
    string(TOLOWER stoker_mpi_${abi} target)
    add_mpi_module(${target})
    target_include_directories(${target} SYSTEM PRIVATE ${STOKER_${abi}_HEADERS})
  endif()
endforeach()
