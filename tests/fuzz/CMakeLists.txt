# scripts/fuzz builds this with Clang, and gives the library the sanitizers too.
add_executable(fuzz_parsers fuzz_parsers.cc ../../cli/flags.cc ../../cli/settings.cc)
target_link_libraries(fuzz_parsers PRIVATE piazzi_imaging piazzi_private)
target_compile_options(fuzz_parsers PRIVATE -O1 -fsanitize=fuzzer)
target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)

# Only what reads and checks a file guides the search, and is worth optimising.
set(parsers
    base/files/file base/files/text base/files/parallel_text
    base/tuning_cache solver/distributed/checkpoint
    problems/bundle_adjustment/bal_reader problems/bundle_adjustment/colmap/files/colmap_files
    problems/bundle_adjustment/colmap/files/colmap_priors problems/bundle_adjustment/check_scene
    problems/bundle_adjustment/colmap/files/binary_format problems/bundle_adjustment/colmap/camera_models
    problems/bundle_adjustment/colmap/links problems/bundle_adjustment/colmap/files/text_format
    problems/bundle_adjustment/colmap/priors/control_points problems/pose_graph/files/read_graph
    problems/pose_graph/files/conventions problems/pose_graph/kinds problems/pose_graph/topology
    problems/image_files/image problems/image_files/frames problems/image_files/header_text
    problems/image_files/imagej problems/image_files/meta_image problems/image_files/npy
    problems/image_files/nrrd problems/image_files/ome problems/image_files/png
    problems/image_files/raw_frames problems/image_files/tiff_reader problems/tomography/geometry
    problems/tomography/io/scan_files problems/tomography/io/description
    problems/tomography/io/number_files problems/tomography/io/scan_geometry
    problems/tomography/io/scan_source problems/tomography/io/formats/image_stack
    problems/tomography/io/formats/nikon)
list(TRANSFORM parsers REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0.cc")
set_property(SOURCE ${parsers} DIRECTORY ${PROJECT_SOURCE_DIR} APPEND
             PROPERTY COMPILE_OPTIONS -O1 -fsanitize=fuzzer-no-link)

# The vector kernels parse nothing, and instrumenting them would take most of the build's time.
get_property(layers GLOBAL PROPERTY piazzi_targets)
list(FILTER layers INCLUDE REGEX "kernels|_avx")
get_property(imaging_layers GLOBAL PROPERTY piazzi_imaging_targets)
list(FILTER imaging_layers INCLUDE REGEX "kernels|deconvolution")
foreach(layer IN LISTS layers imaging_layers)
  target_compile_options(${layer} PRIVATE -g0 -fno-sanitize=all)
endforeach()

# On some bad syntax toml++ 3.3 trips an assertion of its own, or reaches a point that it has marked
# as unreachable. A release build reports the syntax error in both cases.
set_property(SOURCE ${PROJECT_SOURCE_DIR}/problems/tomography/io/description.cc
             DIRECTORY ${PROJECT_SOURCE_DIR} APPEND
             PROPERTY COMPILE_OPTIONS -DNDEBUG -fno-sanitize=unreachable)
