stagecoach_layer(kernels
  PUBLIC stagecoach_tensor
  PRIVATE stagecoach_dependency::openblas stagecoach_dependency::hwy OpenMP::OpenMP_CXX)
if(STAGECOACH_ARM)
  file(GLOB foreign x86/*.cpp)
  # The loops hold vectors in arrays, which SVE does not allow. Every AArch64 CPU has NEON.
  target_compile_definitions(stagecoach_kernels PRIVATE HWY_COMPILE_ONLY_STATIC "HWY_DISABLED_TARGETS=(HWY_SVE*2-1)")
else()
  file(GLOB foreign arm/*.cpp)
  target_link_libraries(stagecoach_kernels PRIVATE stagecoach_dependency::dnnl)
  # That leaves AVX-512, AVX2, SSE4 and plain x86-64, chosen at run time. Highway's later sets have the lower bits.
  target_compile_definitions(stagecoach_kernels PRIVATE "HWY_DISABLED_TARGETS=(HWY_SSSE3|(HWY_AVX3-1))")
endif()
set_source_files_properties(${foreign} PROPERTIES HEADER_FILE_ONLY ON)
# Highway includes each source again for each instruction set.
set_target_properties(stagecoach_kernels PROPERTIES UNITY_BUILD OFF)
