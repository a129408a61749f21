embed_text(mpi_header.cc stoker::kMpiCallsHeader ${PROJECT_SOURCE_DIR}/common/mpi_calls.h)
embed_text(mpi_source.cc stoker::kMpiCallsSource ${PROJECT_SOURCE_DIR}/common/mpi_calls.c)

add_executable(stoker_cli
  bench.cc
  build_mpi.cc
  check.cc
  control_client.cc
  daemon_keeper.cc
  daemon_step.cc
  dataset_flags.cc
  doctor.cc
  lettering.cc
  main.cc
  preview.cc
  run.cc
  shared_service.cc
  slurm.cc
  status.cc
  stop.cc
  survey.cc
  terminal.cc
  trial.cc
  workload.cc
  ${CMAKE_CURRENT_BINARY_DIR}/mpi_header.cc
  ${CMAKE_CURRENT_BINARY_DIR}/mpi_source.cc)
compile_in_batches(stoker_cli)
set_target_properties(stoker_cli PROPERTIES OUTPUT_NAME stoker)
set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS STOKER_VERSION="${PROJECT_VERSION}")
# Nothing here is hot, so a quick build counts for more.
target_compile_options(stoker_cli PRIVATE -O1)
target_link_libraries(stoker_cli PRIVATE stoker_engine stoker_gpu Boost::headers CLI11::CLI11 PNG::PNG)
install(TARGETS stoker_cli DESTINATION bin)
