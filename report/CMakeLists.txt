# The HTML report, which the command and the Python package share.

file(READ assets/page.css style)
file(READ assets/scene.js scene_script)
file(READ assets/stack.js stack_script)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             assets/page.css assets/scene.js assets/stack.js)
configure_file(assets.cc.in assets.cc @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(piazzi_report STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/assets.cc)
target_include_directories(piazzi_report PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(piazzi_report PRIVATE -O1)
target_link_libraries(piazzi_report PUBLIC piazzi PRIVATE piazzi_private)

if(PIAZZI_IMAGING)
  file(GLOB imaging_sources CONFIGURE_DEPENDS imaging/*.cc)
  target_sources(piazzi_report PRIVATE ${imaging_sources})
  target_link_libraries(piazzi_report PRIVATE piazzi_imaging)
endif()
