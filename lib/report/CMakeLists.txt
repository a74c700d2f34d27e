stagecoach_layer(report PUBLIC stagecoach_plan)
