# It needs llama.cpp's programs, so CTest does not run it: `make -f Makefile.ci gguf` does.
add_executable(llama_cpp_tests judge.cpp embedding_test.cpp families_test.cpp tokenizers_test.cpp ../e2e/process.cpp)
target_link_libraries(llama_cpp_tests PRIVATE test_support stagecoach_formats)
target_compile_definitions(llama_cpp_tests PRIVATE STAGECOACH_COMMAND="$<TARGET_FILE:stagecoach>"
                           STAGECOACH_MPIRUN="${MPIEXEC_EXECUTABLE}")
add_dependencies(llama_cpp_tests stagecoach)
