stagecoach_layer(model PUBLIC stagecoach_kernels stagecoach_hub)
# Only a program that calls ModelSource::find then takes in the hub's code, and loads libcurl.
set_source_files_properties(files/find_model.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
