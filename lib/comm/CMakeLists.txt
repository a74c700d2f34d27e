stagecoach_layer(comm PUBLIC stagecoach_tensor PRIVATE MPI::MPI_CXX)
target_compile_definitions(stagecoach_comm PRIVATE STAGECOACH_MPIRUN="${MPIEXEC_EXECUTABLE}")
