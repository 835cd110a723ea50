# One program, which all ranks run. Three ranks have one in the middle; one shows NCCL on one GPU.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
if(PIAZZI_IMAGING)
  set(imaging piazzi_imaging)
else()
  list(FILTER sources EXCLUDE REGEX slabs_test)
endif()
add_executable(test_mpi ${sources})
target_link_libraries(test_mpi PRIVATE piazzi_test_support piazzi_mpi ${imaging})
add_dependencies(test_programs test_mpi)

# For Open MPI: on this machine alone, through shared memory, whatever its processors and its user.
set(environment OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo
                OMPI_MCA_btl_vader_single_copy_mechanism=none OMPI_MCA_rmaps_base_oversubscribe=1
                OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1)
foreach(ranks 1 3)
  add_test(NAME mpi_${ranks}_ranks
           COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks} $<TARGET_FILE:test_mpi>)
  set_tests_properties(mpi_${ranks}_ranks PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 300
                                                     PROCESSORS ${ranks})
endforeach()
