# A project of your own that solves on several ranks, with an installed Piazzi.
cmake_minimum_required(VERSION 3.22)
project(OwnShare LANGUAGES CXX)

find_package(Piazzi REQUIRED COMPONENTS mpi)
add_executable(own_share own_share.cc)
target_link_libraries(own_share PRIVATE Piazzi::piazzi Piazzi::mpi)
