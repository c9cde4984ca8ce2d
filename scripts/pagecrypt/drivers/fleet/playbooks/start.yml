# Installs pagecrypt for one run and sets that run going. From then on the host needs no controller.
- name: Start a run
  hosts: all
  become: "{{ ansible_user | default('') != 'root' }}"
  gather_facts: false
  vars:
    ansible_pipelining: true
    venv: "{{ home }}/venv"
    python: "{{ pagecrypt_python | default(venv ~ '/bin/python') }}"
  tasks:
    - name: Make the run's private folder
      ansible.builtin.file:
        path: "{{ job }}"
        state: directory
        mode: "0700"

    - name: Install the Python packages
      when: pagecrypt_python is not defined
      block:
        - name: Make a virtual environment
          ansible.builtin.command:
            argv: ["{{ pagecrypt_base_python | default('python3') }}", -m, venv, --system-site-packages, "{{ venv }}"]
            creates: "{{ venv }}/bin/pip"

        - name: Copy the wheelhouse
          when: pagecrypt_wheelhouse is defined
          ansible.builtin.copy:
            src: "{{ [inventory_dir, pagecrypt_wheelhouse] | path_join }}/"
            dest: "{{ job }}/wheelhouse/"
            mode: "0600"

        - name: Run pip
          vars:
            source: "{{ ['--no-index', '--find-links', job ~ '/wheelhouse'] if pagecrypt_wheelhouse is defined else [] }}"
          ansible.builtin.command:
            argv: "{{ [python, '-m', 'pip', 'install', '--disable-pip-version-check'] + source + requirements }}"

    - name: Copy pagecrypt and the run
      ansible.builtin.copy:
        src: "{{ archive }}"
        dest: "{{ job }}/job.tar.gz"
        mode: "0600"

    # A resumed run keeps the code and the journal that the host already has.
    - name: Check the host, and start
      ansible.builtin.shell:
        chdir: "{{ job }}"
        cmd: >-
          tar --skip-old-files -xzf job.tar.gz && tar -xzf job.tar.gz request.json && rm job.tar.gz &&
          PYTHONPATH="$PWD" {{ python | quote }} -m pagecrypt.drivers.fleet.agent start
