# All of the client but its GPU backend, which the tests replace.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
add_library(stoker_engine OBJECT ${sources})
compile_in_batches(stoker_engine)
share_headers(stoker_engine client)
target_include_directories(stoker_engine PUBLIC include)
target_link_libraries(stoker_engine PUBLIC stoker_common Boost::headers PkgConfig::xxhash ${CMAKE_DL_LIBS})

add_subdirectory(cuda)

add_library(stoker_client SHARED)
target_link_libraries(stoker_client PRIVATE stoker_engine stoker_gpu)
target_link_options(stoker_client PRIVATE LINKER:--exclude-libs,ALL)
# A sanitizer's runtime comes with the program.
if(NOT STOKER_SANITIZE)
  target_link_options(stoker_client PRIVATE LINKER:--no-undefined)
endif()
target_compile_features(stoker_client PUBLIC cxx_std_20)
target_include_directories(stoker_client PUBLIC
  "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include;${PROJECT_SOURCE_DIR}/common/include>")
# Raise SOVERSION, and that of stoker_nccl, when a public type's layout differs from the release's.
set_target_properties(stoker_client PROPERTIES OUTPUT_NAME stoker EXPORT_NAME client SOVERSION 2)
add_library(stoker::client ALIAS stoker_client)

install(TARGETS stoker_client EXPORT stoker LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY include/stoker ${PROJECT_SOURCE_DIR}/common/include/stoker DESTINATION include)

add_subdirectory(cli)
if(WITH_NCCL)
  add_subdirectory(nccl)
endif()
if(STOKER_EXAMPLES)
  add_subdirectory(examples)
endif()
if(STOKER_PYTHON)
  add_subdirectory(python)
endif()

install(EXPORT stoker NAMESPACE stoker:: FILE stokerConfig.cmake DESTINATION lib/cmake/stoker)
