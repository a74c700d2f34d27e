# The docs and the CMake package. The command and each layer install themselves.

# These keep their places, so that the links between them work.
install(FILES README.md TYPE DOC)
install(DIRECTORY docs hostfiles TYPE DOC)
install(DIRECTORY schedules/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/schedules)
install(FILES tests/library/CMakeLists.txt tests/library/own_schedule.cpp
        DESTINATION ${CMAKE_INSTALL_DOCDIR}/tests/library)

add_library(Stagecoach INTERFACE)
target_link_libraries(Stagecoach INTERFACE stagecoach_train)
install(TARGETS Stagecoach EXPORT Stagecoach)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(StagecoachConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Stagecoach)
install(EXPORT Stagecoach NAMESPACE Stagecoach:: FILE targets.cmake DESTINATION ${package_folder})
configure_file(lib/StagecoachConfig.cmake StagecoachConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/StagecoachConfig.cmake ${PROJECT_BINARY_DIR}/StagecoachConfigVersion.cmake
        lib/dependencies.cmake DESTINATION ${package_folder})
