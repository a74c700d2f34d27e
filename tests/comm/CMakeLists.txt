# Every rank runs every test, over shared memory and over TCP.
add_executable(comm_tests comm_test.cpp)
target_link_libraries(comm_tests PRIVATE doctest::doctest stagecoach_cluster)
foreach(network vader tcp)
  add_test(NAME comm_${network} COMMAND ${MPIEXEC_EXECUTABLE} -n 6 --oversubscribe --allow-run-as-root
           --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl ${network},self --mca btl_tcp_if_include lo
           $<TARGET_FILE:comm_tests>)
  set_tests_properties(comm_${network} PROPERTIES TIMEOUT 120)
endforeach()
