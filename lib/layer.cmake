# stagecoach_layer(NAME [PUBLIC targets...] [PRIVATE targets...])
#
# Makes the library stagecoach_NAME from the current folder. Its include path holds a link to this
# folder alone, so including a header of a layer that is not linked fails the build.
# It is installed with its headers, as Stagecoach::NAME.
function(stagecoach_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(stagecoach_${name} STATIC ${sources})
  set(root ${PROJECT_BINARY_DIR}/include/${name})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${root}/${name} SYMBOLIC)
  target_include_directories(stagecoach_${name} PUBLIC $<BUILD_INTERFACE:${root}>
                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}/stagecoach>)
  target_compile_features(stagecoach_${name} PUBLIC cxx_std_20)
  target_link_libraries(stagecoach_${name} ${ARGN})

  set_target_properties(stagecoach_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS stagecoach_${name} EXPORT Stagecoach)
  install(DIRECTORY ./ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/stagecoach/${name}
          FILES_MATCHING PATTERN *.h PATTERN *.inc PATTERN *-inl.h EXCLUDE PATTERN examples EXCLUDE)
endfunction()
