package api

// manyItems is the number of partitions or settings from which a reply takes megabytes to put together.
const manyItems = 2000

// awaitTurn lets only as many goroutines build long replies as there are processors. A crowd of clients would
// otherwise have all theirs in memory at once, and get them no sooner.
func (s *Server) awaitTurn(items int) (done func()) {
	if items < manyItems {
		return func() {}
	}
	s.longReplies <- struct{}{}
	return func() { <-s.longReplies }
}
