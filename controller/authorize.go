package controller

import (
	"slices"

	"github.com/klamm-mq/klamm/controller/internal/api"
	"github.com/klamm-mq/klamm/shared/auth"
	"github.com/klamm-mq/klamm/shared/config"
	"github.com/klamm-mq/klamm/shared/metadata"
)

// image is the committed metadata. Any goroutine may ask for it once the controller serves.
func (c *Controller) image() *metadata.Image { return c.status.Load().Image }

// publish shows other goroutines what the last step did.
func (c *Controller) publish() {
	s := c.core.Status()
	c.status.Store(&s)
	if s.Image.ClusterID() != "" && s.Leader != metadata.NoLeader && slices.Contains(s.Voters, s.RaftID) {
		c.loaded.Store(true)
	}
}

// newACLs returns nil if ACLs are off. A voter applies them once it has been part of a working quorum: before that
// its copy may be empty or old.
func (c *Controller) newACLs(cfg *config.Config) *auth.ACLs {
	if !cfg.Authorization.Enabled {
		return nil
	}
	return auth.NewACLs(auth.ACLOptions{
		SuperUsers: cfg.Authorization.SuperUsers, AllowWithoutACL: cfg.Authorization.AllowWithoutACL, Logger: c.log,
		Image: func() *metadata.Image {
			if !c.loaded.Load() {
				return nil
			}
			return c.image()
		},
	})
}

func (c *Controller) authorizer() auth.Authorizer {
	if c.acls == nil {
		return nil
	}
	return c.acls
}

func (c *Controller) gate() api.Gate {
	return api.Gate{Authorizer: c.authorizer(), Loaded: c.loaded.Load}
}
