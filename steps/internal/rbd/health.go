package rbd

import (
	"context"
	"errors"
	"slices"

	"github.com/belay-run/belay/engine/step"
)

// Healthy is the status of a cluster with no complaint that is not muted.
const Healthy = "HEALTH_OK"

// Status is what the monitors say of a Ceph cluster.
type Status struct {
	Health struct {
		Status string                 `json:"status"`
		Checks map[string]HealthCheck `json:"checks"` // by code, such as OSD_DOWN
	} `json:"health"`
	OSDs struct {
		Total int `json:"num_osds"`
		Up    int `json:"num_up_osds"`
	} `json:"osdmap"`
}

// HealthCheck is one complaint.
type HealthCheck struct {
	Severity string `json:"severity"`
	Summary  struct {
		Message string `json:"message"`
	} `json:"summary"`
	Muted bool `json:"muted"`
}

// Status asks the cluster that the storage is on.
func (c Client) Status(ctx context.Context) (Status, error) {
	command := step.Exec(slices.Concat([]string{"ceph"}, c.connect, []string{"--connect-timeout", mountTimeout, "status", "--format", "json"})...)
	status, err := decode[Status](ctx, c, "ceph status", command)
	if err == nil && status.Health.Status == "" {
		err = errors.New("ceph status says nothing of health")
	}
	return status, err
}

// OwnStatus asks the cluster that the host of r is set up for, in /etc/ceph.
func OwnStatus(ctx context.Context, r step.Reader) (Status, error) { return Client{r: r}.Status(ctx) }
