stagecoach_layer(train PUBLIC stagecoach_report PRIVATE stagecoach_dependency::hwloc)
set_source_files_properties(settings.cpp PROPERTIES COMPILE_DEFINITIONS STAGECOACH_VERSION="${PROJECT_VERSION}")
