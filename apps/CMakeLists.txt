file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(stagecoach_commands OBJECT ${sources})
target_include_directories(stagecoach_commands PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(stagecoach_commands PUBLIC stagecoach_train Boost::program_options)

# The command is linked twice. CMake ends the RUNPATH of a target that it will install with an empty entry, to leave room
# for another path, and that makes the loader take libraries from the working directory.
add_executable(stagecoach)
add_executable(installed_stagecoach)
target_link_libraries(stagecoach PRIVATE stagecoach_commands)
target_link_libraries(installed_stagecoach PRIVATE stagecoach_commands)
add_dependencies(stagecoach installed_stagecoach)
set_target_properties(stagecoach PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_target_properties(installed_stagecoach PROPERTIES OUTPUT_NAME stagecoach BUILD_WITH_INSTALL_RPATH ON)

# The command writes its own man page and completion, from its options.
set(man_page ${CMAKE_CURRENT_BINARY_DIR}/stagecoach.1)
set(completion ${CMAKE_CURRENT_BINARY_DIR}/stagecoach.bash)
add_custom_command(TARGET stagecoach POST_BUILD
                   COMMAND stagecoach manual --format man > ${man_page}
                   COMMAND stagecoach manual --format bash > ${completion}
                   BYPRODUCTS ${man_page} ${completion} VERBATIM)

# The installed command finds a site's or conda's libraries where they were linked. CMake would take the
# folders that a module puts in LIBRARY_PATH for the system's own, and not record them.
string(REPLACE : ";" module_folders "$ENV{LIBRARY_PATH}")
list(REMOVE_ITEM CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES ${module_folders})
set_target_properties(installed_stagecoach PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS installed_stagecoach)
install(FILES ${man_page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${completion} DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME stagecoach)
