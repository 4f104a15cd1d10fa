package server

import "github.com/klamm-mq/klamm/shared/auth"

// newAuthorizer needs no state for metadata that is not loaded: the broker reads no request before it has caught up.
func (s *Server) newAuthorizer() auth.Authorizer {
	settings := s.config.Authorization
	if !settings.Enabled {
		return auth.AllowAll{}
	}
	s.acls = auth.NewACLs(auth.ACLOptions{
		SuperUsers: settings.SuperUsers, AllowWithoutACL: settings.AllowWithoutACL,
		Image: s.replicas.Newest, Logger: s.logger,
	})
	return s.acls
}
