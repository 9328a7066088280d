"""Recording a survey. The page, the app and the console all act through its `controller`."""
