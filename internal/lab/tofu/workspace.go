package tofu

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"
)

const (
	defaultWorkspace = "default"
	workspacesDir    = "terraform.tfstate.d"
	selectionFile    = ".terraform/environment"
)

func (c *command) workspace() string {
	selected, _ := c.p.ReadFile(selectionFile) // there is none until one is selected
	return cmp.Or(c.p.Env["TF_WORKSPACE"], strings.TrimSpace(selected), defaultWorkspace)
}

func (c *command) workspaces() []string {
	names := []string{defaultWorkspace}
	entries, _ := c.p.ReadDir(workspacesDir) // there is none until one is made
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

func (c *command) workspaceShow() error {
	if _, err := c.parse(0, 0); err != nil {
		return err
	}
	c.p.Print(c.workspace() + "\n")
	return nil
}

func (c *command) workspaceList() error {
	if _, err := c.parse(0, 0); err != nil {
		return err
	}
	for _, name := range c.workspaces() {
		if name == c.workspace() {
			c.p.Printf("* %s\n", name)
		} else {
			c.p.Printf("  %s\n", name)
		}
	}
	c.p.Print("\n")
	if c.p.Env["TF_WORKSPACE"] != "" {
		c.p.Print("\n\nThe active workspace is being overridden using the TF_WORKSPACE environment\nvariable.\n\n")
	}
	return nil
}

func (c *command) workspaceSelect() error {
	orCreate := c.flags.Bool("or-create", false, "")
	args, err := c.parse(1, 1)
	switch {
	case err != nil:
		return err
	case c.p.Env["TF_WORKSPACE"] != "":
		return message("\nThe selected workspace is currently overridden using the TF_WORKSPACE\nenvironment variable.\n\n" +
			"To select a new workspace, either update this environment variable or unset\nit and then run this command again.\n")
	case args[0] == c.workspace():
		return nil
	case slices.Contains(c.workspaces(), args[0]):
		c.p.Printf("Switched to workspace %q.\n", args[0])
		return c.put(selectionFile, args[0])
	case *orCreate:
		return c.createWorkspace(args[0])
	}
	return messagef("\nWorkspace %q doesn't exist.\n\nYou can create this workspace with the \"new\" subcommand \n"+
		`or include the "-or-create" flag with the "select" subcommand.`, args[0])
}

func (c *command) workspaceNew() error {
	c.lockFlags()
	args, err := c.parse(1, 1)
	if err != nil {
		return err
	}
	return c.createWorkspace(args[0])
}

func (c *command) createWorkspace(name string) error {
	switch override := c.p.Env["TF_WORKSPACE"]; {
	case name == "" || url.PathEscape(name) != name:
		return messagef("\nThe workspace name %q is not allowed. The name must contain only URL safe\ncharacters, and no path separators.\n", name)
	case override != "" && override != name:
		return message("\nThe workspace is currently overridden using the TF_WORKSPACE environment\nvariable. You cannot create a different workspace when using this setting.\n")
	case slices.Contains(c.workspaces(), name):
		return messagef("Workspace %q already exists", name)
	}
	if err := cmp.Or(c.p.MkdirAll(path.Join(workspacesDir, name), 0o755), c.put(selectionFile, name)); err != nil {
		return err
	}
	c.p.Printf("Created and switched to workspace %q!\n\nYou're now on a new, empty workspace. Workspaces isolate their state,\n"+
		"so if you run \"tofu plan\" OpenTofu will not see any existing state\nfor this configuration.\n", name)
	return nil
}
