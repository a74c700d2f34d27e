# Run by hand, on an idle machine: timings make poor tests.
add_executable(kernel_bench kernel_bench.cpp)
target_link_libraries(kernel_bench PRIVATE stagecoach_kernels)
add_executable(scaling_bench scaling_bench.cpp)
target_link_libraries(scaling_bench PRIVATE stagecoach_optim)
