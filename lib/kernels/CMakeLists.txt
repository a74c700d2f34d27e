stagecoach_layer(kernels
  PUBLIC stagecoach_tensor
  PRIVATE stagecoach_dependency::openblas stagecoach_dependency::hwy stagecoach_dependency::dnnl OpenMP::OpenMP_CXX)
# That leaves AVX-512, AVX2, SSE4 and plain x86-64, chosen at run time.
target_compile_definitions(stagecoach_kernels PRIVATE HWY_DISABLED_TARGETS=HWY_SSSE3)
# Highway includes each source again for each instruction set.
set_target_properties(stagecoach_kernels PROPERTIES UNITY_BUILD OFF)
