add_executable(stoker_cli
  control_client.cc daemon_step.cc main.cc run.cc slurm.cc status.cc stop.cc)
set_target_properties(stoker_cli PROPERTIES OUTPUT_NAME stoker)
target_compile_definitions(stoker_cli PRIVATE STOKER_VERSION="${PROJECT_VERSION}")
target_link_libraries(stoker_cli PRIVATE stoker_engine stoker_gpu Boost::headers CLI11::CLI11)
install(TARGETS stoker_cli DESTINATION bin)
