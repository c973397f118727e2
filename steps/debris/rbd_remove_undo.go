package debris

import (
	"context"
	"fmt"

	"github.com/belay-run/belay/engine/step"
	"github.com/belay-run/belay/steps/internal/must"
)

func (m rbdRemove) Undo(plan imagePlan) (step.Task, error) {
	if m.Permanent {
		return step.Task{}, fmt.Errorf("%s was deleted for good", m.Volume)
	}
	return step.NewTask(imageRestore{plan}), nil
}

// imageRestore takes an image out of the trash, where several may have its name, by its id.
type imageRestore struct{ image imagePlan }

func (u imageRestore) Inspect(ctx context.Context, r step.Reader) (found step.Finding[step.None, step.None], err error) {
	client, err := u.image.Store.open(ctx, r)
	if err != nil {
		return found, err
	}
	name, id := u.image.Name, u.image.ID
	current, err := imageNamed(ctx, client, name)
	if err != nil {
		return found, err
	}
	trashed, err := imageInTrash(ctx, client, id)
	switch {
	case err != nil:
		return found, err
	case current != nil && current.ID == id:
		found.Summary = name + " is in " + client.Place()
	case !trashed:
		found.Refuse(fmt.Sprintf("%s (id %s) is no longer in the trash of %s", name, id, client.Place()),
			"It was purged, or restored under another name. If it was purged, only a backup has its data.")
	case current != nil:
		found.Refuse(fmt.Sprintf("another image has taken the name %s", name),
			fmt.Sprintf("Restore the old one under a new name: rbd trash restore %s --image NAME", step.Quote(client.Place()+"/"+id)))
	default:
		found.Change("restore %s (id %s) from the trash of %s", name, id, client.Place())
	}
	return found, nil
}

func (u imageRestore) Apply(ctx context.Context, w step.Writer, _ step.None) (step.None, error) {
	client, err := u.image.Store.open(ctx, w)
	if err != nil {
		return step.None{}, err
	}
	_, err = must.Run(ctx, w.To(u.image.Store.Host), "restore "+u.image.Name, client.Command("trash", "restore", u.image.ID))
	return step.None{}, err
}
