# What find_package(Stagecoach) reads. The libraries are static, so their user links their dependencies too.
set(STAGECOACH_PARQUET @STAGECOACH_PARQUET@)
include(${CMAKE_CURRENT_LIST_DIR}/dependencies.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/targets.cmake)
