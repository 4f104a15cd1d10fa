package decide

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/klamm-mq/klamm/shared/metadata"
	"github.com/klamm-mq/klamm/shared/wire"
)

const maxScramUsers = 100_000

// SeedScramUsers creates the first users, unless the cluster has ever had one.
func (c Cluster) SeedScramUsers(users []metadata.ScramUser) Decision {
	if c.Image.ScramBegun() {
		return Decision{}
	}
	var records []metadata.Record
	for _, user := range users {
		records = append(records, user)
	}
	return atomically(records)
}

// credentialChange sets or deletes one user's credential for one mechanism.
type credentialChange struct {
	kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	deletes bool
}

// AlterScramCredentials answers once for each user. As in Kafka, a request may change only one credential of each.
func (c Cluster) AlterScramCredentials(
	req *kmsg.AlterUserSCRAMCredentialsRequest,
) (Decision, *kmsg.AlterUserSCRAMCredentialsResponse) {
	var changes []credentialChange
	for _, d := range req.Deletions {
		changes = append(changes, credentialChange{
			kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: d.Name, Mechanism: d.Mechanism}, true,
		})
	}
	for _, u := range req.Upsertions {
		changes = append(changes, credentialChange{u, false})
	}
	changes, repeated := distinct(changes, func(change credentialChange) string { return change.Name })

	var records []metadata.Record
	resp, users := kmsg.NewPtrAlterUserSCRAMCredentialsResponse(), c.Image.ScramUserCount()
	for _, change := range changes {
		user, err := c.changedUser(change)
		isNew := c.Image.ScramUser(change.Name) == nil
		switch {
		case len(changes) > maxSecurityChanges:
			err = errTooManyChanges
		case err != nil:
		case repeated[change.Name]:
			err = refuse(kerr.DuplicateResource, "the request changes this user twice; send one for each mechanism")
		case isNew && users >= maxScramUsers:
			err = refuse(kerr.PolicyViolation, "a cluster may have at most %d SCRAM users", maxScramUsers)
		case isNew:
			users++
		}
		if err == nil {
			records = append(records, user)
		}
		resp.Results = append(resp.Results, kmsg.AlterUserSCRAMCredentialsResponseResult{
			User: change.Name, ErrorCode: wire.ErrorCode(err), ErrorMessage: errorMessage(err),
		})
	}
	return atomically(records), resp
}

func (c Cluster) changedUser(change credentialChange) (metadata.ScramUser, error) {
	user, old := metadata.ScramUser{Name: change.Name}, c.Image.ScramUser(change.Name)
	mechanism := metadata.ScramMechanism(change.Mechanism)
	switch {
	case change.Name == "" || len(change.Name) > maxSecurityNameSize:
		return user, refuse(kerr.UnacceptableCredential, "a user's name must have from 1 to %d bytes",
			maxSecurityNameSize)
	case mechanism.Check() != nil:
		return user, mechanism.Check()
	case change.deletes && old.Credential(mechanism) == nil:
		return user, refuse(kerr.ResourceNotFound, "the user has no credential for this mechanism")
	case old != nil:
		user.Credentials = slices.DeleteFunc(slices.Clone(old.Credentials),
			func(kept metadata.ScramCredential) bool { return kept.Mechanism == mechanism })
	}
	if change.deletes {
		return user, nil
	}
	credential, err := metadata.NewScramCredential(mechanism, change.Iterations, change.Salt, change.SaltedPassword)
	user.Credentials = append(user.Credentials, credential)
	return user, err
}
