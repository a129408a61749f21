add_library(stoker_common STATIC
  channel.cc
  control_file.cc
  environment.cc
  failure.cc
  finishing.cc
  gpus.cc
  json.cc
  launcher.cc
  listing.cc
  location.cc
  mapping.cc
  mixture.cc
  mounts.cc
  order.cc
  random.cc
  ring_layout.cc
  samples.cc
  schedule.cc
  service_socket.cc
  text.cc)
compile_in_batches(stoker_common)
share_headers(stoker_common common)
target_include_directories(stoker_common PUBLIC include)
target_link_libraries(stoker_common PUBLIC stoker_proto Boost::headers fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE PkgConfig::xxhash)
