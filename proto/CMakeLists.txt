add_library(stoker_proto STATIC
  basics.proto dataset.proto listing.proto peer.proto pipeline.proto pipeline_file.proto
  program.proto protocol.proto reports.proto state.proto status.proto transform.proto)

get_target_property(schemas stoker_proto SOURCES)
foreach(schema IN LISTS schemas)
  cmake_path(GET schema STEM stem)
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${PROJECT_BINARY_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schemas})
  target_sources(stoker_proto PRIVATE ${stem}.pb.cc)
endforeach()

# Generated code is large and far from any hot path.
target_compile_options(stoker_proto PRIVATE $<$<CONFIG:Release>:-O1> -w)
target_include_directories(stoker_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(stoker_proto PUBLIC protobuf::libprotobuf)
