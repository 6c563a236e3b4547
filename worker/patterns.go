package worker

// Patterns returns those of the worker's handlers and routes.
func (w *Worker) Patterns() []string {
	patterns := w.registrations().Patterns
	for _, p := range w.routes.Patterns() {
		patterns = append(patterns, p.String())
	}
	return patterns
}
