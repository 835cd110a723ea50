# The piazzi command.

find_package(CLI11 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

# All but main() is a library, so that benchmarks can take the same flags.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX /main.cc$)
add_library(piazzi_commands STATIC ${sources})
target_include_directories(piazzi_commands PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(piazzi_commands PRIVATE PIAZZI_VERSION="${PROJECT_VERSION}")
target_compile_options(piazzi_commands PRIVATE -O1)  # It holds no numerics.
target_link_libraries(piazzi_commands PUBLIC piazzi piazzi_private piazzi_report
                                      PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

if(PIAZZI_IMAGING)
  file(GLOB imaging_sources CONFIGURE_DEPENDS imaging/*.cc)
  target_sources(piazzi_commands PRIVATE ${imaging_sources})
  target_link_libraries(piazzi_commands PRIVATE piazzi_imaging)
  set_source_files_properties(main.cc tune.cc PROPERTIES COMPILE_DEFINITIONS PIAZZI_IMAGING)
endif()

add_executable(piazzi_cli main.cc)
target_link_libraries(piazzi_cli PRIVATE piazzi_commands)
set_target_properties(piazzi_cli PROPERTIES OUTPUT_NAME piazzi)

# The command with the modules that it opens, and all that can be installed.
add_custom_target(command DEPENDS piazzi_cli $<TARGET_NAME_IF_EXISTS:piazzi_cuda>
                                  $<TARGET_NAME_IF_EXISTS:piazzi_mpi>)
add_custom_target(programs DEPENDS $<TARGET_NAME_IF_EXISTS:piazzi_ceres>)
add_dependencies(programs command)
