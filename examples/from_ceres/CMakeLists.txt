# An ordinary Ceres project. With -DCMAKE_PREFIX_PATH=PREFIX/lib/piazzi/ceres it runs on Piazzi.
cmake_minimum_required(VERSION 3.22)
project(Stereo LANGUAGES CXX)

find_package(Ceres 2 REQUIRED)
add_executable(stereo stereo.cc)
target_link_libraries(stereo PRIVATE Ceres::ceres)
