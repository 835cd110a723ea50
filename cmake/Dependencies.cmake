# The libraries that the core needs. None of them appears in a public header.

find_package(absl REQUIRED)
find_package(glog REQUIRED)
find_package(TBB REQUIRED)
find_package(Eigen3 3.3 REQUIRED NO_MODULE)
find_package(LibArchive REQUIRED)
find_package(FastFloat REQUIRED)
