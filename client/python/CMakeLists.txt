execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# Makes `folder` a place to import stoker from, with `gpu` as its backend.
function(add_python_package target folder gpu)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  # STABLE_ABI holds from Python 3.12 on, where pip asks for it.
  nanobind_add_module(${target} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
    ${here}/bind_array.cc ${here}/bind_dataset.cc ${here}/bind_loader.cc
    ${here}/bind_recording.cc ${here}/bind_table.cc ${here}/descriptions.cc
    ${here}/jpeg_header.cc ${here}/module.cc ${here}/programs.cc)
  target_link_libraries(${target} PRIVATE stoker_engine ${gpu} PkgConfig::xxhash PkgConfig::zstd)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _core DEFINE_SYMBOL "" LIBRARY_OUTPUT_DIRECTORY ${folder}/stoker)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${here} ${here}/stoker/*.py)
  # Links to modules that have moved would stand in the way of their successors.
  file(GLOB_RECURSE old_links ${folder}/stoker/*.py)
  if(old_links)
    file(REMOVE ${old_links})
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH package)
    file(MAKE_DIRECTORY ${folder}/${package})
    file(CREATE_LINK ${here}/${source} ${folder}/${source} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${folder}/stoker/bin SYMBOLIC)
endfunction()

add_python_package(stoker_python ${PROJECT_BINARY_DIR}/python stoker_gpu)
add_dependencies(stoker_python stokerd stoker_cli stoker_mpi_modules)

install(TARGETS stoker_python DESTINATION stoker COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS stokerd stoker_cli DESTINATION stoker/bin COMPONENT python EXCLUDE_FROM_ALL)
