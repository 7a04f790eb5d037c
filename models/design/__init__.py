"""From an airframe to the control problems of its design points, and the model that the filter shares."""
